"""Regression, selection and segmentation, in NumPy and SciPy alone."""
