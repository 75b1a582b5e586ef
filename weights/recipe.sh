#!/bin/sh
# Makes weights/model from a COCO-format folder of training photos. README.md describes the data.
# Usage, from the checkout: sh weights/recipe.sh DATA [STEPS]
set -eu

OMP_NUM_THREADS=1 torchrun --standalone --nproc-per-node 2 -m fcos_cli train "$1" \
    --from detr --soft-labels --empty-pictures --batch 32 --steps "${2:-8625}" --device cpu \
    --out runs/coco
python -m training.quieting runs/coco/best.safetensors "$1" runs/coco/quiet.safetensors
fcos export runs/coco/quiet.safetensors --out weights/model --overwrite \
    --name fcos-r50-coco --threshold 0.55
