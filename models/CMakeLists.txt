mantissa_layer(models SOURCES catalog.cpp lenet.cpp ABOVE nn)
