"""curl and TensorFlow Serving's Python stubs. THREE computes x / 2 + 3, and TWO x / 2 + 2."""

import json
import subprocess
import unittest
from typing import Any

import grpc
import numpy as np
import requests
import tensorflow as tf
from google.protobuf import json_format
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    prediction_log_pb2,
    regression_pb2,
)

from .model_server import copies, predict_request, serve
from .server import RUNNEL, THREE, TWO, WILD

FEATURES = [{"x": tf.train.Feature(float_list={"value": [x]})} for x in (1, 2)]
EXAMPLES = {"example_list": {"examples": [{"features": {"feature": features}} for features in FEATURES]}}


def curl(*arguments: str) -> str:
    return subprocess.check_output(["curl", "--silent", "--show-error", *arguments], text=True)


def write_log(path: str, *requests_and_responses: tuple[Any, Any]) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for request, response in requests_and_responses:
            log = prediction_log_pb2.PredictLog(request=request, response=response)
            writer.write(prediction_log_pb2.PredictionLog(predict_log=log).SerializeToString())


class ServingTest(unittest.TestCase):
    def assert_refused(self, code: grpc.StatusCode, call: Any, request: Any) -> None:
        with self.assertRaises(grpc.RpcError) as caught:
            call(request)
        self.assertEqual(caught.exception.code(), code, caught.exception)

    def test_ecs_walk_through(self) -> None:
        name = "saved_model_half_plus_three"
        with copies({"00000123": THREE}) as base, serve(f"--model_name={name}", f"--model_base_path={base}") as server:
            answer = curl("-d", '{"instances": [1.0, 2.0, 5.0]}', "-X", "POST", f"{server.url}/{name}:predict")
            self.assertEqual(answer, '{\n    "predictions": [3.5, 4.0, 5.5\n    ]\n}')
            status = json.loads(curl(f"{server.url}/{name}"))["model_version_status"]
            self.assertEqual([(entry["version"], entry["state"]) for entry in status], [("123", "AVAILABLE")])
            refusal = curl("--write-out", " %{http_code}", "-d", '{"instances": [1]}', f"{server.url}/other:predict")
            self.assertEqual(refusal, '{"error": "Servable not found for request: Latest(other)"} 404')

    def test_prediction_service(self) -> None:
        with copies({"7": TWO}) as base, serve("--model_name=m", f"--model_base_path={base}") as server:
            stub, x = server.predictions, {"x": np.float32([1, 2, 5])}
            response = stub.Predict(predict_request("m", x), compression=grpc.Compression.Gzip)
            self.assertEqual(list(response.outputs["y"].float_val), [2.5, 3.0, 4.5])
            spec = json_format.MessageToDict(response.model_spec)
            self.assertEqual(spec, {"name": "m", "version": "7", "signatureName": "serving_default"})
            repeated = predict_request("m", {"x": tf.make_tensor_proto(2.0, shape=[2])})
            self.assertEqual(list(stub.Predict(repeated).outputs["y"].float_val), [3.0, 3.0])

            classify, regress = ({"name": "m", "signature_name": f"{verb}_x_to_y"} for verb in ("classify", "regress"))
            classes = stub.Classify(classification_pb2.ClassificationRequest(model_spec=classify, input=EXAMPLES))
            self.assertEqual([row.classes[0].score for row in classes.result.classifications], [2.5, 3.0])
            values = stub.Regress(regression_pb2.RegressionRequest(model_spec=regress, input=EXAMPLES))
            self.assertEqual([row.value for row in values.result.regressions], [2.5, 3.0])
            tasks = [
                {"model_spec": classify, "method_name": "tensorflow/serving/classify"},
                {"model_spec": regress, "method_name": "tensorflow/serving/regress"},
            ]
            both = stub.MultiInference(inference_pb2.MultiInferenceRequest(tasks=tasks, input=EXAMPLES)).results
            self.assertEqual(
                (both[0].classification_result, both[1].regression_result), (classes.result, values.result)
            )

            for code, request in [
                (grpc.StatusCode.NOT_FOUND, predict_request("m", x, version={"value": 8})),
                (grpc.StatusCode.FAILED_PRECONDITION, predict_request("m", x, signature_name="none")),
                (grpc.StatusCode.INVALID_ARGUMENT, predict_request("m", x, version_label="none")),
                (grpc.StatusCode.INVALID_ARGUMENT, predict_request("m", {"x": np.float64([1])})),
                (grpc.StatusCode.INVALID_ARGUMENT, predict_request("m", x | {"z": 1.0})),
                (grpc.StatusCode.INVALID_ARGUMENT, predict_request("m", {})),
            ]:
                self.assert_refused(code, stub.Predict, request)

    def test_reload_and_labels(self) -> None:
        with (
            copies({"served/a/1": TWO, "served/b/1": TWO, "served/b/2": THREE, "private/1": TWO}) as root,
            serve("--model_name=a", f"--model_base_path={root}/served/a") as server,
        ):

            def config(path: str, **more: Any) -> Any:
                model = {"name": "b", "base_path": str(root / path), "model_platform": "tensorflow", **more}
                return model_management_pb2.ReloadConfigRequest(config={"model_config_list": {"config": [model]}})

            reload, every = server.models.HandleReloadConfigRequest, {"model_version_policy": {"all": {}}}
            labelled = config("served/b", **every, version_labels={"stable": 1})
            self.assert_refused(grpc.StatusCode.PERMISSION_DENIED, reload, config("private"))
            self.assert_refused(grpc.StatusCode.FAILED_PRECONDITION, reload, labelled)
            for request in config("served/b", **every), labelled:
                self.assertEqual(reload(request).status.error_code, 0)
            status = server.models.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "b"}))
            self.assertEqual(
                [(entry.version, entry.state) for entry in status.model_version_status], [(2, 30), (1, 30)]
            )
            predict, x = server.predictions.Predict, {"x": [2.0]}
            self.assertEqual(list(predict(predict_request("b", x)).outputs["y"].float_val), [4.0])
            self.assertEqual(
                list(predict(predict_request("b", x, version_label="stable")).outputs["y"].float_val), [3.0]
            )
            self.assert_refused(grpc.StatusCode.NOT_FOUND, predict, predict_request("a", x))

    def test_warmup_replays_each_signature(self) -> None:
        with copies({"1": WILD / "serving-counter"}) as base:
            (base / "1/assets.extra").mkdir(exist_ok=True)
            write_log(
                f"{base}/1/assets.extra/tf_serving_warmup_requests",
                (predict_request("any", {}, signature_name="incr_counter"), None),
                (predict_request("any", {"delta": 2.0}, signature_name="incr_counter_by"), None),
            )
            with serve(f"--model_base_path={base}") as server:
                count = server.predictions.Predict(predict_request("default", {}, signature_name="get_counter"))
                self.assertEqual(list(count.outputs["output"].float_val), [3.0])

    def test_metadata_is_the_models_own(self) -> None:
        model = WILD / "serving-half-plus-two-tf2"
        saved = tf.__internal__.saved_model.parse_saved_model(str(model)).meta_graphs[0].signature_def
        want = get_model_metadata_pb2.SignatureDefMap(signature_def=saved)
        with copies({"1": model}) as base, serve(f"--model_base_path={base}") as server:
            request = get_model_metadata_pb2.GetModelMetadataRequest(
                model_spec={"name": "default"}, metadata_field=["signature_def"]
            )
            got = get_model_metadata_pb2.SignatureDefMap()
            self.assertTrue(server.predictions.GetModelMetadata(request).metadata["signature_def"].Unpack(got))
            self.assertEqual(got, want)
            document = requests.get(f"{server.url}/default/metadata", timeout=60).json()["metadata"]["signature_def"]
            self.assertEqual(json_format.ParseDict(document, get_model_metadata_pb2.SignatureDefMap()), want)

    def test_verify_tells_models_apart(self) -> None:
        response = {"outputs": {"y": tf.make_tensor_proto([3.5, 4.0])}}
        with copies({}) as scratch:
            write_log(f"{scratch}/log", (predict_request("m", {"x": [1.0, 2.0]}), response))
            for model, status, want in (THREE, 0, "1 of 1 calls agree"), (TWO, 1, "element 0 is 2.5, want 3.5"):
                done = subprocess.run([RUNNEL, "verify", model, scratch / "log"], capture_output=True, text=True)
                self.assertEqual(done.returncode, status, done.stderr)
                self.assertIn(want, done.stdout)
