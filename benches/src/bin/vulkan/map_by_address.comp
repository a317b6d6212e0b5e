#version 460
#extension GL_EXT_buffer_reference : require
// As map.comp, but with no limit on the size of a buffer.
layout(local_size_x = 256) in;
layout(buffer_reference, buffer_reference_align = 16) buffer Vectors { vec4 at[]; };
layout(push_constant) uniform Arguments { uint count; float a, b; Vectors x, y, z; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count) z.at[i] = a * x.at[i] + b * y.at[i];
}
