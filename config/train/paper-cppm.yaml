# The paper's main experiment. The start is from mmdetection's model zoo.
architecture: {kind: mask_rcnn, backbone: swin_t, width: 256}
input_size: [1333, 800]
start: https://download.openmmlab.com/mmdetection/v2.0/swin/mask_rcnn_swin-t-p4-w7_fpn_fp16_ms-crop-3x_coco/mask_rcnn_swin-t-p4-w7_fpn_fp16_ms-crop-3x_coco_20210908_165006-90a4008c.pth
inputs: [rgb, dhs, cppm]
augmentation: paper
favour_rare_classes: false
epochs: 100
batch_size: 2
learning_rate: 0.0001
backbone_rate_factor: 1
warm_up_steps: 1000
rate_drops: [0.27, 0.33]  # after epochs 27 and 33
max_gradient_norm: null
averaged_share: 0
checkpoint_every: 2000
validations: 10
