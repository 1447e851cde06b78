"""The fields of the vision_msgs 4, tf2_msgs and bond types in use.

Replay writes bags from them without ROS, and `make setup` generates Python types from them.
"""

_FIELDS = {
    "vision_msgs": {
        "Point2D": "float64 x, float64 y",
        "Pose2D": "Point2D position, float64 theta",
        "BoundingBox2D": "Pose2D center, float64 size_x, float64 size_y",
        "BoundingBox3D": "geometry_msgs/Pose center, geometry_msgs/Vector3 size",
        "ObjectHypothesis": "string class_id, float64 score",
        "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis, geometry_msgs/PoseWithCovariance pose",
        "Detection2D": "std_msgs/Header header, ObjectHypothesisWithPose[] results, BoundingBox2D bbox, string id",
        "Detection2DArray": "std_msgs/Header header, Detection2D[] detections",
        "Detection3D": "std_msgs/Header header, ObjectHypothesisWithPose[] results, BoundingBox3D bbox, string id",
        "Detection3DArray": "std_msgs/Header header, Detection3D[] detections",
        "VisionClass": "uint16 class_id, string class_name",
        "LabelInfo": "std_msgs/Header header, VisionClass[] class_map, float32 threshold",
        "VisionInfo": "std_msgs/Header header, string method, string database_location, int32 database_version",
    },
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
    "bond": {
        "Status": "std_msgs/Header header, string id, string instance_id, bool active, float32 heartbeat_timeout, "
        "float32 heartbeat_period"
    },
}

# The text of each type's .msg file.
DEFINITIONS = {
    f"{package}/msg/{name}": fields.replace(", ", "\n")
    for package, types in _FIELDS.items()
    for name, fields in types.items()
}
