"""Loading input of any dtype and stride as float64 tiles, and accumulating them."""
