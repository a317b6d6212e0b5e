#version 460
#extension GL_KHR_shader_subgroup_arithmetic : require
// Each group leaves one total. A second launch, of one group, adds those.
layout(local_size_x = 256) in;
layout(binding = 0) readonly restrict buffer X { vec4 x[]; };
layout(binding = 2) writeonly restrict buffer Z { float z[]; };
layout(push_constant) uniform Arguments { uint count; float a, b; };
shared float totals[256];

void main() {
    vec4 own = vec4(0);
    for (uint i = gl_GlobalInvocationID.x; i < count; i += gl_NumWorkGroups.x * 256) own += x[i];
    float total = subgroupAdd(own.x + own.y + own.z + own.w);
    if (subgroupElect()) totals[gl_SubgroupID] = total;
    barrier();
    if (gl_LocalInvocationIndex == 0) {
        for (uint n = 1; n < gl_NumSubgroups; n++) total += totals[n];
        z[gl_WorkGroupID.x] = total;
    }
}
