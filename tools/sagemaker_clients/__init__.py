"""Check `runnel serve --sagemaker` with SageMaker's Python SDK and with real scripts. .ci/sagemaker runs it."""
