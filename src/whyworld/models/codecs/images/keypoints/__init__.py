"""Images as the poses of rigid parts, which are found by their keypoints."""
