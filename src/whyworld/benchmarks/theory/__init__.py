"""Small problems on which a method's own theory says that it recovers the truth."""
