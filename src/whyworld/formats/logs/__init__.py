"""The logs of autopilots, test stands and MATLAB. Each adapter turns a file into topics."""
