# A start for your robot's own file. These are the defaults; docs/interface.md lists every parameter.
/**:
  ros__parameters:
    model: auto
    modality: auto            # or rgb, dhs, cppm
    # rgb_enabled: false      # no colour is subscribed to or read
    night_source: brightness  # or illuminance, schedule
    # score_threshold: 0.4
    # target_frame: base_link  # of the 3D boxes
    # classes: [bed, chair, table]
    # up: [0.0, -0.94, -0.34]  # a camera that looks 20 degrees down; used when TF and the IMU give nothing
