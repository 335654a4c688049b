"""Models as their cards show them: the yardstick for the speed and quality of the neural recipes.

As a script, it embeds `MODEL PICTURE...`, or `MODEL --text WORDS`.
"""

import sys

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel, AutoTokenizer
from transformers.models.auto.image_processing_auto import AutoImageProcessor


class PlainLoop:
    def __init__(self, name="facebook/dinov2-small"):
        self.name, self.processor = name, AutoImageProcessor.from_pretrained(name)
        self.model = AutoModel.from_pretrained(name).eval()

    @torch.inference_mode()
    def __call__(self, paths, batch=1):
        """Each file's image features, or else its class token."""
        rows = []
        for start in range(0, len(paths), batch):
            pictures = [Image.open(path).convert("RGB") for path in paths[start : start + batch]]
            inputs = self.processor(pictures, return_tensors="pt")
            if hasattr(self.model, "get_image_features"):
                rows.append(self.model.get_image_features(**inputs).pooler_output.numpy())
            else:
                rows.append(self.model(**inputs).last_hidden_state[:, 0].numpy())
        return np.vstack(rows)

    @torch.inference_mode()
    def words(self, texts):
        tokenizer = AutoTokenizer.from_pretrained(self.name)
        tokens = tokenizer(texts, padding="max_length", return_tensors="pt")["input_ids"]
        return self.model.get_text_features(input_ids=tokens).pooler_output.numpy()


if __name__ == "__main__":
    loop, given = PlainLoop(sys.argv[1]), sys.argv[2:]
    print((loop.words(given[1:]) if given[0] == "--text" else loop(given, batch=4)).shape)
