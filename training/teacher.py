"""A Hugging Face object detector, for labelling photos."""

from typing import Any

import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging

from service.errors import ModelError
from service.images import Photo

LOWEST_SCORE = 0.3
LONG_SIDE = 800
SMALL_PHOTO, SMALL_LONG_SIDE = 450, 640  # enlarging a small photo further shows nothing new


class Teacher:
    def __init__(self, name: str) -> None:
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            self._model = AutoModelForObjectDetection.from_pretrained(name, trust_remote_code=False)
            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise ModelError(f"{name} can't be loaded as an object detector: {reason}") from None
        self._model.to(self._device).eval()

    @torch.inference_mode()
    def __call__(self, photo: Photo) -> list[dict[str, Any]]:
        """The `label`, `category_id`, COCO `bbox` and `score` of each thing found, best first."""
        width, height = photo.width, photo.height
        longest = max(width, height)
        scale = (SMALL_LONG_SIDE if longest <= SMALL_PHOTO else LONG_SIDE) / longest
        image = photo.decode((max(1, round(width * scale)), max(1, round(height * scale))))
        fixed = bool(self._processor.size.get("height"))  # some detectors take one size only
        inputs = self._processor(images=image, do_resize=fixed, return_tensors="pt")
        outputs = self._model(**inputs.to(self._device))
        [found] = self._processor.post_process_object_detection(
            outputs, threshold=LOWEST_SCORE, target_sizes=[(height, width)]
        )
        boxes = (
            found["boxes"].cpu().double().clamp(min=0).minimum(torch.tensor([width, height] * 2))
        )
        rows = zip(found["scores"].tolist(), found["labels"].tolist(), boxes.tolist(), strict=True)
        return [
            {
                "label": self._model.config.id2label[index],
                "category_id": index,
                "bbox": [round(value, 1) for value in (x1, y1, x2 - x1, y2 - y1)],
                "score": round(score, 2),
            }
            for score, index, (x1, y1, x2, y2) in sorted(rows, reverse=True)
            if min(x2 - x1, y2 - y1) >= 1
        ]
