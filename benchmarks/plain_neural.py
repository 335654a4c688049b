"""DINOv2 as its model card shows it: the yardstick for the speed and quality of `neural`."""

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor


class PlainLoop:
    def __init__(self, name="facebook/dinov2-small", device="cpu"):
        self.processor = AutoImageProcessor.from_pretrained(name, backend="pil")
        self.model, self.device = AutoModel.from_pretrained(name).eval().to(device), device

    def __call__(self, paths, batch=1):
        """The class token of each file's usual 224 crop."""
        rows = []
        for start in range(0, len(paths), batch):
            pictures = [Image.open(path).convert("RGB") for path in paths[start : start + batch]]
            inputs = self.processor(pictures, return_tensors="pt").to(self.device)
            with torch.inference_mode():
                rows.append(self.model(**inputs).last_hidden_state[:, 0].cpu().numpy())
        return np.vstack(rows)
