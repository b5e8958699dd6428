"""TF Serving's model config: the file that `ldri push` writes under a base path, and `ldri serve` reads."""

import json

MODEL_NAME = "ldri"
NAME = "models.config"


def render(base: str, loaded: int, labels: dict[str, int]) -> str:
    """A config that serves the `loaded` highest versions."""
    lines = [
        f'name: "{MODEL_NAME}"',
        f"base_path: {json.dumps(base, ensure_ascii=False)}",
        'model_platform: "tensorflow"',
        f"model_version_policy {{ latest {{ num_versions: {loaded} }} }}",
        *(f'version_labels {{ key: "{label}" value: {version} }}' for label, version in labels.items()),
    ]
    return "model_config_list {\n  config {\n" + "".join(f"    {line}\n" for line in lines) + "  }\n}\n"


def parse(text: bytes, present: list[int]) -> tuple[list[int], dict[str, int]]:
    """Which of the present versions a config asks for, and its labels."""
    from google.protobuf import text_format
    from tensorflow_serving.config import model_server_config_pb2

    models = text_format.Parse(text, model_server_config_pb2.ModelServerConfig()).model_config_list.config
    model = next((model for model in models if model.name == MODEL_NAME), model_server_config_pb2.ModelConfig())
    policy = model.model_version_policy
    choices = {"all": present, "specific": [number for number in present if number in policy.specific.versions]}
    latest = present[-max(policy.latest.num_versions, 1) :]
    return choices.get(policy.WhichOneof("policy_choice"), latest), dict(model.version_labels)
