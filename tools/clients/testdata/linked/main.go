// Linked serves a model, and calls it with TensorFlow Serving's own generated messages. test_linked.py writes those.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/runnel-ml/runnel/serving"
	_ "github.com/runnel-ml/runnel/serving/sagemaker"

	"linked/tensorflow/core/framework/tensor_pb"
	"linked/tensorflow/core/framework/tensor_shape_pb"
	"linked/tensorflow/core/framework/types_pb"
	_ "linked/tensorflow_serving/apis/get_model_metadata_pb"
	_ "linked/tensorflow_serving/apis/get_model_status_pb"
	_ "linked/tensorflow_serving/apis/model_management_pb"
	"linked/tensorflow_serving/apis/model_pb"
	"linked/tensorflow_serving/apis/predict_pb"
	_ "linked/tensorflow_serving/apis/prediction_log_pb"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx := context.Background()
	server, err := serving.New(serving.Config{})
	check(err)
	check(server.Load(ctx, serving.Model{Name: "m", BasePath: os.Args[1]}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	rpc := grpc.NewServer()
	server.RegisterGRPC(rpc)
	go rpc.Serve(listener)

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	shape := &tensor_shape_pb.TensorShapeProto{Dim: []*tensor_shape_pb.TensorShapeProto_Dim{{Size: 3}}}
	request := &predict_pb.PredictRequest{
		ModelSpec: &model_pb.ModelSpec{Name: "m"},
		Inputs:    map[string]*tensor_pb.TensorProto{"x": {Dtype: types_pb.DataType_DT_FLOAT, TensorShape: shape, FloatVal: []float32{1, 2, 5}}},
	}
	response := new(predict_pb.PredictResponse)
	check(conn.Invoke(ctx, "/tensorflow.serving.PredictionService/Predict", request, response))
	fmt.Println(response.ProtoReflect().Descriptor().FullName(), response.Outputs["y"].FloatVal)
}
