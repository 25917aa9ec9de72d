"""Single frames and images, to a model's variables and back."""
