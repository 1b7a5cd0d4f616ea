"""The methods: arrays in, arrays out. They know no file and no archive."""
