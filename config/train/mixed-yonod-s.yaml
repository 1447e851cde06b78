# DINOv2-S alone, on mixed data: yonod train mixed-yonod-s dataset=DATA
base: mixed-data
architecture: {backbone: vit_small_patch14_dinov2.lvd142m, width: 192}
input_size: [512, 384]
batch_size: 64
learning_rate: 0.001
transformer_rate_factor: 0.1
layer_decay: 0.87
drop_path: 0.1
