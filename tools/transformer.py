"""Export a trained DistilBERT with TensorFlow's answers at several lengths to build/transformer."""

from pathlib import Path

from tools.fixtures import Family  # first, since it sets up TensorFlow

# isort: split

import transformers

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
PRAISE, BLAME = "A warm and very funny film. ", "The plot makes no sense, and the acting is worse. "
BATCHES = [["Good."], [PRAISE, BLAME], [BLAME * 3], [PRAISE * 9, BLAME, PRAISE + BLAME], [BLAME * 60]]


def export(folder: Path) -> None:
    """Write the model and its cases in a folder, which is emptied first."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.TFAutoModelForSequenceClassification.from_pretrained(NAME, use_safetensors=True)
    with Family(folder) as family, family.model("distilbert") as saved:
        model.save(
            saved.path, include_optimizer=False, signatures=model.serving.get_concrete_function(model.input_signature)
        )
        for texts in BATCHES:
            saved.call(**tokenizer(texts, padding=True, truncation=True, return_tensors="tf"))


if __name__ == "__main__":
    export(Path("build/transformer"))
