"""The operators on images, boxes and regions."""
