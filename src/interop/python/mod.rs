//! Exchange with Python objects.
