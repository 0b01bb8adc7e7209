"""The ROS node. Its logic is shared by ROS 1 and ROS 2, which each have an adapter."""
