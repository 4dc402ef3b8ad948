"""The programs that the bench runs, each installed or built once into a cache outside the checkout."""
