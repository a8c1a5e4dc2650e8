"""What a load does about people who have been erased. The erasure itself is in `contractforge.erasure`."""
