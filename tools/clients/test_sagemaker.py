"""SageMaker's Python SDK, and real scripts. THREE computes x / 2 + 3, and TWO x / 2 + 2."""

import os
import signal
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from sagemaker.deserializers import JSONLinesDeserializer
from sagemaker.serializers import CSVSerializer, JSONLinesSerializer, NumpySerializer

from .endpoint import deploy
from .server import THREE, TWO

PAIR = """
import io, json, falcon, numpy, requests

def input_handler(data, context):
    if context.request_content_type != "application/x-npy":
        raise falcon.HTTPUnsupportedMediaType(description="want .npy")
    return json.dumps({"instances": numpy.load(io.BytesIO(data.read())).tolist()})

def output_handler(response, context):
    assert isinstance(response, requests.Response)
    response.raise_for_status()
    return response.content, context.accept_header
"""

HANDLER = """
import json, os, time, requests

STATUS = "http://localhost:{TFS_REST_PORTS}/v1/models/{TFS_DEFAULT_MODEL_NAME}".format(**os.environ)
assert "AVAILABLE" in requests.get(STATUS).text

def handler(data, context):
    order = data.read().decode()
    if order == "crash":
        os.abort()
    if order == "slow":
        print("a slow request has begun")
        time.sleep(1)
    health = context.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=context.timeout)
    answer = requests.post(context.rest_uri, json={"instances": [2.0]}).json()
    return json.dumps({"pid": os.getpid(), "serving": health == b"\\x08\\x01", **answer}), "application/json"
"""


class SageMakerTest(unittest.TestCase):
    def test_serialisers(self) -> None:
        rows, halves = [[1.0, 2.0], [5.0, 7.0]], [[3.5, 4.0], [5.5, 6.5]]
        cases = [
            ({}, {"instances": [1.0, 2.0, 5.0]}, [3.5, 4.0, 5.5]),
            ({}, [1.0, 2.0, 5.0], [[3.5, 4.0, 5.5]]),
            ({}, np.array(rows), halves),
            ({}, {"x": np.array(rows[0])}, halves[:1]),
            ({"serializer": CSVSerializer()}, [1, 2, 5], [[3.5, 4.0, 5.5]]),
            ({"serializer": CSVSerializer()}, [[1], [2], [5]], [3.5, 4.0, 5.5]),
            ({"serializer": CSVSerializer()}, np.array(rows), halves),
            ({"serializer": CSVSerializer()}, pd.DataFrame(rows), halves),
            ({"serializer": JSONLinesSerializer()}, rows, halves),
            ({"serializer": JSONLinesSerializer()}, [1.0, 2.0], [3.5, 4.0]),
            ({"serializer": JSONLinesSerializer()}, [{"x": 1.0}, {"x": 2.0}], [3.5, 4.0]),
            ({"model_name": "two"}, [[1.0]], [[2.5]]),
            ({"model_name": "two", "model_version": 1}, [[1.0]], [[3.5]]),
        ]
        with deploy({"three/00000123": THREE, "two/1": THREE, "two/2": TWO}, TFS_ENABLE_BATCHING="true") as endpoint:
            for options, data, want in cases:
                with self.subTest(options=options, data=data):
                    self.assertEqual(endpoint.predictor(**options).predict(data), {"predictions": want})
            lines = endpoint.predictor(deserializer=JSONLinesDeserializer()).predict(rows)
            self.assertEqual(lines, [{"predictions": halves}])
            two, examples = endpoint.predictor(model_name="two"), {"examples": [{"x": 1.0}]}
            self.assertEqual(two.regress(examples | {"signature_name": "regress_x_to_y"}), {"results": [2.5]})
            self.assertEqual(two.classify(examples | {"signature_name": "classify_x_to_y"}), {"results": [[["", 2.5]]]})

    def test_pair_of_handlers(self) -> None:
        with deploy({"1": THREE, "code/inference.py": PAIR, "code/requirements.txt": "falcon\n"}) as endpoint:
            endpoint.await_log("Requirement already satisfied: falcon")
            endpoint.await_log("handler in force: the script's input_handler and output_handler")
            answer = endpoint.predictor(serializer=NumpySerializer()).predict(np.float32([1, 2, 5]))
            self.assertEqual(answer, {"predictions": [3.5, 4.0, 5.5]})
            refusal = endpoint.post("1")
            self.assertEqual((refusal.status_code, refusal.json()["description"]), (415, "want .npy"))

    def test_handler_that_calls_both_ports_and_crashes(self) -> None:
        with deploy({"1": THREE, "code/inference.py": HANDLER}) as endpoint:
            first = endpoint.post("").json()
            self.assertEqual((first["serving"], first["predictions"]), (True, [4.0]))
            self.assertEqual(endpoint.post("crash").status_code, 500)
            second = endpoint.post("").json()
            self.assertNotEqual(second["pid"], first["pid"])

            with ThreadPoolExecutor() as pool:
                in_flight = pool.submit(endpoint.post, "slow")
                endpoint.await_log("a slow request has begun")
                endpoint.process.send_signal(signal.SIGTERM)
                self.assertEqual(in_flight.result().json()["predictions"], [4.0])
            endpoint.process.wait()
            self.assertRaises(ProcessLookupError, os.kill, second["pid"], 0)
