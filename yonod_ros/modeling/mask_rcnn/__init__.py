"""The paper's model: Mask R-CNN on a Swin transformer, with the same outputs as mmdetection's."""
