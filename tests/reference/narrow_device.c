/* A Vulkan driver that is the one named REAL, but without f64 and i64. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { FLOAT64 = 39, INT64 = 40, HEADER = 4 }; /* in the words of VkPhysicalDeviceFeatures(2) */
typedef void (*Query)(void *, uint32_t *);
static Query features, features2;

static void *real(const char *name) { return dlsym(dlopen(REAL, RTLD_NOW), name); }

static void narrow(void *device, uint32_t *words) {
    features(device, words);
    words[FLOAT64] = words[INT64] = 0;
}

static void narrow2(void *device, uint32_t *words) {
    features2(device, words);
    words[HEADER + FLOAT64] = words[HEADER + INT64] = 0;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    *version = *version > 5 ? 5 : *version;
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *found = ((void *(*)(void *, const char *))real("vk_icdGetInstanceProcAddr"))(instance, name);
    if (found && !strcmp(name, "vkGetPhysicalDeviceFeatures"))
        return features = found, narrow;
    if (found && !strncmp(name, "vkGetPhysicalDeviceFeatures2", 28))
        return features2 = found, narrow2;
    return found;
}
