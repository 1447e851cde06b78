# The network of yonod-n, on mixed data: yonod train mixed-yonod-n dataset=DATA
base: mixed-data
architecture: {backbone: mobilenetv3_large_100.ra_in1k, width: 128}
input_size: [384, 288]
batch_size: 128
learning_rate: 0.002
backbone_rate_factor: 0.8
