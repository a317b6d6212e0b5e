#version 460
// z = a x + b y, four elements to a thread.
layout(local_size_x = 256) in;
layout(binding = 0) readonly restrict buffer X { vec4 x[]; };
layout(binding = 1) readonly restrict buffer Y { vec4 y[]; };
layout(binding = 2) writeonly restrict buffer Z { vec4 z[]; };
layout(push_constant) uniform Arguments { uint count; float a, b; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) z[i] = a * x[i] + b * y[i];
}
