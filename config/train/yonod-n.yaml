# yonod-n. Give the data on the command line: yonod train yonod-n dataset=DIR [label_images=DIR]
architecture: {backbone: mobilenetv3_large_100.ra_in1k, width: 128}
input_size: [384, 288]
recipe: {resize_first: true, angle_step: 2, fill_levels: 5, shaded: true}
steps: 12000
simulated_share: 0.05
feature_teacher: vit_base_patch14_dinov2.lvd142m
