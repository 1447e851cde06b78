# yonod-s in one run, which wants a GPU. On a CPU, train it in the stages that models/README.md lists.
base: yonod-n
architecture: {backbone: vit_small_patch14_dinov2.lvd142m, width: 192, partner: mobilenetv3_large_100.ra_in1k}
input_size: [416, 320]
inputs: [rgb, dhs, cppm, dhs, cppm]
batch_size: 16
learning_rate: 0.0006
backbone_rate_factor: 1
