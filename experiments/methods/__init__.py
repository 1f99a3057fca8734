"""One way of decoding in each file or folder, written as a user's plug-in would be."""
