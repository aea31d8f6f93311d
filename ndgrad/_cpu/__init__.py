"""The CPU back end. The sources are in pyx/ndgrad/_cpu; importing a family registers its kernels."""
