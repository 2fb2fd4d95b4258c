"""Pack a model for SageMaker, and put it behind an endpoint. Every command but pack needs boto3."""

import argparse
import sys
import tarfile
from pathlib import Path
from typing import Any


def pack(model: Path, archive: Path, code: Path | None = None) -> None:
    """Write a model.tar.gz from a SavedModel's folder or a .runnel file, and a folder with inference.py."""
    if model.suffix == ".runnel" and model.is_file():
        version = "1/model.runnel"
    elif (model / "saved_model.pb").is_file():
        version = "1"  # the server passes over a model that is not in a numbered folder
    else:
        raise ValueError(f"{model} is neither a folder with saved_model.pb nor a .runnel file")
    if code and not (code / "inference.py").is_file():
        raise ValueError(f"{code} has no inference.py, the only name that a script can have")

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        name = Path(member.name).name
        return None if name in (".DS_Store", ".git", "__pycache__") or name.startswith("._") else member

    with tarfile.open(archive, "w:gz", dereference=True) as tar:
        tar.add(model, version, filter=keep)
        if code:
            tar.add(code, "code", filter=keep)


def create(client: Any, name: str, image: str, role: str, data: str, instance: str) -> None:
    """Create a model, a configuration and an endpoint of one name, and wait until it is in service."""
    client.create_model(ModelName=name, ExecutionRoleArn=role, PrimaryContainer={"Image": image, "ModelDataUrl": data})
    variant = {"VariantName": "all", "ModelName": name, "InstanceType": instance, "InitialInstanceCount": 1}
    client.create_endpoint_config(EndpointConfigName=name, ProductionVariants=[variant])
    client.create_endpoint(EndpointName=name, EndpointConfigName=name)
    client.get_waiter("endpoint_in_service").wait(EndpointName=name)


def invoke(client: Any, name: str, body: bytes, content_type: str) -> bytes:
    """Return the endpoint's answer."""
    response = client.invoke_endpoint(EndpointName=name, Body=body, ContentType=content_type, Accept="application/json")
    return response["Body"].read()


def delete(client: Any, name: str) -> None:
    """Undo create, starting with the part that costs money."""
    client.delete_endpoint(EndpointName=name)
    client.delete_endpoint_config(EndpointConfigName=name)
    client.delete_model(ModelName=name)


def parser() -> argparse.ArgumentParser:
    """Describe the commands."""
    top = argparse.ArgumentParser(description=__doc__)
    commands = top.add_subparsers(dest="command", required=True)
    sub = {f: commands.add_parser(f.__name__, help=f.__doc__) for f in (pack, create, invoke, delete)}
    sub[pack].add_argument("model", type=Path)
    sub[pack].add_argument("-o", dest="archive", type=Path, default="model.tar.gz")
    sub[pack].add_argument("--code", type=Path, help="a folder with inference.py")
    for command in (create, invoke, delete):
        sub[command].add_argument("name", help="the endpoint's")
    sub[create].add_argument("--image", required=True, help="the sagemaker image, in ECR")
    sub[create].add_argument("--role", required=True, help="the ARN of an execution role")
    sub[create].add_argument("--data", required=True, help="the archive's s3:// URL")
    sub[create].add_argument("--instance", default="ml.c6i.large")
    sub[invoke].add_argument("--content-type", default="application/json", help="of the body on standard input")
    return top


def connect(service: str) -> Any:
    """Return a client with the usual credentials and region."""
    import boto3

    return boto3.client(service)


def main(argv: list[str]) -> None:
    """Run one command."""
    args = vars(parser().parse_args(argv))
    match args.pop("command"):
        case "pack":
            try:
                pack(**args)
            except (OSError, ValueError) as error:
                sys.exit(f"pack: {error}")
        case "create":
            create(connect("sagemaker"), **args)
        case "invoke":
            print(invoke(connect("sagemaker-runtime"), body=sys.stdin.buffer.read(), **args).decode())
        case "delete":
            delete(connect("sagemaker"), **args)


if __name__ == "__main__":
    main(sys.argv[1:])
