"""The blueprint, before Cloudify's own parser."""

import subprocess
from typing import Any

import jinja2
import pytest
from dsl_parser import exceptions, parser, tasks
from dsl_parser.import_resolver.abstract_import_resolver import AbstractImportResolver

from tools.deploy.containers import DEPLOY

FOLDER = DEPLOY / "cloudify"

# A manager supplies the imports. These stand in for them, with only the names that the blueprint uses,
# as version 2.13 of cloudify-kubernetes-plugin spells them.
IMPORTS = {
    "cloudify/types/types.yaml": "node_types: {cloudify.nodes.Root: {}}",
    "plugin:cloudify-kubernetes-plugin": """
data_types:
  Client: {properties: {configuration: {type: Configuration}}}
  Configuration: {properties: {file_content: {}}}
  Options: {properties: {namespace: {type: string}}}
  File: {properties: {resource_path: {type: string}, template_variables: {}}}
node_types:
  cloudify.nodes.kubernetes.resources.FileDefinedResource:
    derived_from: cloudify.nodes.Root
    properties: {client_config: {type: Client}, options: {type: Options}, file: {type: File}}
""",
}


class StandIns(AbstractImportResolver):
    def resolve(self, import_url: str) -> str:
        return self.fetch_import(import_url)

    def fetch_import(self, import_url: str, **_: Any) -> str:
        (text,) = (text for name, text in IMPORTS.items() if import_url.endswith(name))
        return text

    def retrieve_plugin(self, import_url: str, **_: Any) -> None:
        """A manager would add the plugin's labels."""


def plan(blueprint: str) -> dict[str, Any]:
    parsed = parser.parse(blueprint, resources_base_path=str(FOLDER), resolver=StandIns())
    return tasks.prepare_deployment_plan(parsed, get_secret_method=lambda name: {"value": "a kubeconfig"})


def rendered() -> str:
    """Return the manifests that the plugin would apply for the default inputs."""
    (node,) = plan((FOLDER / "blueprint.yaml").read_text())["nodes"]
    file = node["properties"]["file"]
    template = jinja2.Template((FOLDER / file["resource_path"]).read_text(), undefined=jinja2.StrictUndefined)
    return template.render(file["template_variables"])


def test_inputs_reach_the_manifests() -> None:
    assert "image: 'runnel:latest'" in rendered() and "path: '/var/lib/runnel/models'" in rendered()


def test_a_mistake_is_refused() -> None:
    with pytest.raises(exceptions.DSLParsingException, match="resource_file"):
        plan((FOLDER / "blueprint.yaml").read_text().replace("resource_path", "resource_file"))


def test_resources_follow_the_overlay() -> None:
    built = subprocess.check_output(["kubectl", "kustomize", FOLDER], text=True)
    assert (FOLDER / "resources.yaml").read_text() == built, "run the command in deploy/cloudify/kustomization.yaml"
