//! What a device must have, and what it may.

use ash::{Instance, ext, khr, vk};
use devbuf::gpu::{Processor, Profile};
use devbuf::{Error, Result};

use crate::error::Doing;
use crate::instance::has_extension;

/// The optional abilities of a device. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Features {
    /// `shaderFloat64`. Without it, work on `f64` is an error.
    pub has_f64: bool,
    /// `shaderBufferInt64Atomics` and `shaderSharedInt64Atomics`. Without them, such atomics are an error.
    pub has_64_bit_atomics: bool,
    /// `subgroupSizeControl` and `computeFullSubgroups`. Without them, threads talk through memory.
    pub has_subgroups: bool,
    /// `VK_EXT_external_memory_host`, for [`adopt`](crate::VulkanHost::adopt).
    pub has_host_import: bool,
    /// Whether kernels ask to keep subnormals and to round ties to even, where the driver can.
    pub has_float_controls: bool,
}

impl Features {
    pub(crate) const ALL: Self = Self {
        has_f64: true,
        has_64_bit_atomics: true,
        has_subgroups: true,
        has_host_import: true,
        has_float_controls: true,
    };
}

/// Vulkan's own lists, as they are both queried and enabled.
#[derive(Default)]
pub(crate) struct Switches {
    v10: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    v13: vk::PhysicalDeviceVulkan13Features<'static>,
}

impl Switches {
    fn required(&mut self) -> [(&'static str, &mut vk::Bool32); 8] {
        [
            ("shaderInt8", &mut self.v12.shader_int8),
            ("shaderInt16", &mut self.v10.shader_int16),
            ("shaderInt64", &mut self.v10.shader_int64),
            (
                "storageBuffer8BitAccess",
                &mut self.v12.storage_buffer8_bit_access,
            ),
            (
                "storageBuffer16BitAccess",
                &mut self.v11.storage_buffer16_bit_access,
            ),
            ("bufferDeviceAddress", &mut self.v12.buffer_device_address),
            ("timelineSemaphore", &mut self.v12.timeline_semaphore),
            ("vulkanMemoryModel", &mut self.v12.vulkan_memory_model),
        ]
    }

    pub(crate) fn enabling(features: Features) -> Self {
        let mut switches = Self::default();
        for (_, switch) in switches.required() {
            *switch = vk::TRUE;
        }
        switches.v10.shader_float64 = features.has_f64.into();
        switches.v12.shader_buffer_int64_atomics = features.has_64_bit_atomics.into();
        switches.v12.shader_shared_int64_atomics = features.has_64_bit_atomics.into();
        switches.v13.subgroup_size_control = features.has_subgroups.into();
        switches.v13.compute_full_subgroups = features.has_subgroups.into();
        switches
    }

    pub(crate) fn chain(&mut self) -> vk::PhysicalDeviceFeatures2<'_> {
        (vk::PhysicalDeviceFeatures2::default().features(self.v10))
            .push_next(&mut self.v11)
            .push_next(&mut self.v12)
            .push_next(&mut self.v13)
    }
}

/// What is known of a device that has all that is required.
pub(crate) struct Facts {
    pub(crate) name: String,
    pub(crate) is_software: bool,
    pub(crate) is_portability_subset: bool,
    pub(crate) features: Features,
    pub(crate) profile: Profile,
    pub(crate) max_buffer_bytes: u64,
    pub(crate) max_group_bytes: usize,
    pub(crate) max_pushed_words: usize,
    pub(crate) import_alignment: usize,
    /// The widths of float for which a kernel may ask for each.
    pub(crate) keeps_subnormals: Vec<u32>,
    pub(crate) rounds_to_even: Vec<u32>,
}

impl Facts {
    /// Keeps those of the `wanted` features that the device has.
    ///
    /// # Safety
    /// `physical` is a device of `instance`, which is live and was made for Vulkan 1.3.
    pub(crate) unsafe fn query(
        instance: &Instance,
        physical: vk::PhysicalDevice,
        wanted: Features,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (basics, extensions) = unsafe {
            (
                instance.get_physical_device_properties(physical),
                instance.enumerate_device_extension_properties(physical),
            )
        };
        let extensions = extensions.doing("list a Vulkan device's extensions")?;
        let name = basics
            .device_name_as_c_str()
            .unwrap_or_default()
            .to_string_lossy();
        let lacks = |what: &str| Error::unavailable(&name, format_args!("it lacks {what}"));
        if basics.api_version < vk::API_VERSION_1_3 {
            return Err(lacks("Vulkan 1.3"));
        }

        let has_host_import = has_extension(&extensions, ext::external_memory_host::NAME);
        let mut has = Switches::default();
        let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut v13 = vk::PhysicalDeviceVulkan13Properties::default();
        let mut import = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
        let mut properties = (vk::PhysicalDeviceProperties2::default().push_next(&mut v11))
            .push_next(&mut v12)
            .push_next(&mut v13);
        if has_host_import {
            properties = properties.push_next(&mut import);
        }
        // SAFETY: the caller's promise, and the device knows every struct in both chains.
        has.v10 = unsafe {
            let mut features = has.chain();
            instance.get_physical_device_properties2(physical, &mut properties);
            instance.get_physical_device_features2(physical, &mut features);
            features.features
        };
        let mut keeps_specials = v12.shader_signed_zero_inf_nan_preserve_float32;
        let required = (has.required().into_iter())
            .chain([("shaderSignedZeroInfNanPreserveFloat32", &mut keeps_specials)]);
        let missing = Vec::from_iter(required.filter(|(_, has)| **has == 0).map(|(name, _)| name));
        if !missing.is_empty() {
            return Err(lacks(&missing.join(", ")));
        }

        let limits = basics.limits;
        let max_group_size =
            (limits.max_compute_work_group_invocations).min(limits.max_compute_work_group_size[0]);
        let features = Features {
            has_f64: wanted.has_f64
                && has.v10.shader_float64 & v12.shader_signed_zero_inf_nan_preserve_float64 != 0,
            has_64_bit_atomics: wanted.has_64_bit_atomics
                && has.v12.shader_buffer_int64_atomics & has.v12.shader_shared_int64_atomics != 0,
            has_subgroups: wanted.has_subgroups
                && has.v13.subgroup_size_control & has.v13.compute_full_subgroups != 0
                && (v11.subgroup_supported_operations).contains(vk::SubgroupFeatureFlags::SHUFFLE)
                && (v13.required_subgroup_size_stages).contains(vk::ShaderStageFlags::COMPUTE)
                && v11.subgroup_size <= 64,
            has_host_import: wanted.has_host_import && has_host_import,
            has_float_controls: wanted.has_float_controls,
        };
        // Vulkan does not say how large a device is.
        let compute_units = match basics.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => 128,
            vk::PhysicalDeviceType::CPU => {
                std::thread::available_parallelism().map_or(1, Into::into)
            }
            _ => 16,
        };
        // A software driver also runs neighbouring threads in the lanes of a vector.
        let mut profile = Profile::new(Processor::Gpu, compute_units, max_group_size as usize);
        if basics.device_type == vk::PhysicalDeviceType::CPU && features.has_subgroups {
            // It runs a group one vector of threads after another, so a wide one strides through memory.
            profile.max_group_size = profile.max_group_size.min(8);
        }
        profile.max_groups = limits.max_compute_work_group_count[0].into();
        // `dispatch` has its own way with many arguments.
        profile.max_argument_bytes = usize::MAX;
        profile.has_f64 = features.has_f64;
        profile.has_64_bit_atomics = features.has_64_bit_atomics;
        if features.has_subgroups {
            profile.subgroup_size = v11.subgroup_size as usize;
            let most = profile
                .subgroup_size
                .saturating_mul(v13.max_compute_workgroup_subgroups as usize);
            profile.max_group_size = profile.max_group_size.min(most);
        }
        let widths = |independence, support| match features.has_float_controls {
            true => controlled_widths(independence, support),
            false => Vec::new(),
        };
        Ok(Self {
            name: name.into_owned(),
            is_software: basics.device_type == vk::PhysicalDeviceType::CPU,
            is_portability_subset: has_extension(&extensions, khr::portability_subset::NAME),
            features,
            profile,
            max_buffer_bytes: v11.max_memory_allocation_size.min(v13.max_buffer_size),
            max_group_bytes: limits.max_compute_shared_memory_size as usize,
            max_pushed_words: limits.max_push_constants_size as usize / 8,
            import_alignment: import.min_imported_host_pointer_alignment as usize,
            keeps_subnormals: widths(
                v12.denorm_behavior_independence,
                [
                    v12.shader_denorm_preserve_float16,
                    v12.shader_denorm_preserve_float32,
                    v12.shader_denorm_preserve_float64,
                ],
            ),
            rounds_to_even: widths(
                v12.rounding_mode_independence,
                [
                    v12.shader_rounding_mode_rte_float16,
                    v12.shader_rounding_mode_rte_float32,
                    v12.shader_rounding_mode_rte_float64,
                ],
            ),
        })
    }
}

/// Some devices control several widths with one switch, so that all or none must be asked for.
fn controlled_widths(
    independence: vk::ShaderFloatControlsIndependence,
    [half, single, double]: [vk::Bool32; 3],
) -> Vec<u32> {
    let support = match independence {
        vk::ShaderFloatControlsIndependence::ALL => [vk::FALSE, single, double],
        vk::ShaderFloatControlsIndependence::TYPE_32_ONLY => [half & double, single, half & double],
        _ => [half & single & double; 3],
    };
    let widths = [16, 32, 64].into_iter().zip(support);
    widths
        .filter(|&(_, has)| has != 0)
        .map(|(width, _)| width)
        .collect()
}
