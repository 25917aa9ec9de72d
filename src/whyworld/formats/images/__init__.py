"""PNG and JPEG files, and folders of them."""
