# Adds your own classes and rooms to a model: yonod train fine-tune dataset=DIR [start=MODEL]
start: yonod-n
keep_classes: true
steps: 2000
learning_rate: 0.0005
