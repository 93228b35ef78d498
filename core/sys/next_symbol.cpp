#include "sys/next_symbol.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdint>

namespace nagle {
namespace {

using Symbol = ElfW(Sym);

/// The dynamic symbols of one loaded object.
class SymbolTable {
 public:
  explicit SymbolTable(const link_map& object) {
    for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
      // The loader relocates these entries in place, except where the dynamic section is read-only.
      const ElfW(Addr) address = entry->d_un.d_ptr + (entry->d_un.d_ptr < object.l_addr ? object.l_addr : 0);
      if (entry->d_tag == DT_GNU_HASH) hash_ = reinterpret_cast<const std::uint32_t*>(address);
      if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<const Symbol*>(address);
      if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(address);
      if (entry->d_tag == DT_VERSYM) versions_ = reinterpret_cast<const ElfW(Half)*>(address);
    }
  }

  [[nodiscard]] bool searchable() const { return hash_ != nullptr && symbols_ != nullptr && names_ != nullptr; }

  /// The default version of a defined symbol.
  [[nodiscard]] const Symbol* find(const char* name) const {
    std::uint32_t hash = 5381;
    for (const char* at = name; *at != 0; ++at) hash = hash * 33 + static_cast<unsigned char>(*at);
    const std::uint32_t bucket_count = hash_[0];
    const std::uint32_t first_hashed = hash_[1];
    const std::uint32_t* buckets = hash_ + 4 + hash_[2] * (sizeof(ElfW(Addr)) / 4);
    const std::uint32_t* chain = buckets + bucket_count;

    std::uint32_t index = buckets[hash % bucket_count];
    if (index == 0) return nullptr;
    for (;; ++index) {
      const std::uint32_t link = chain[index - first_hashed];
      if ((link | 1U) == (hash | 1U) && is_default_definition(index, name)) return &symbols_[index];
      if ((link & 1U) != 0) return nullptr;
    }
  }

 private:
  [[nodiscard]] bool is_default_definition(std::uint32_t index, const char* name) const {
    constexpr ElfW(Half) kHiddenVersion = 0x8000;
    if (symbols_[index].st_shndx == SHN_UNDEF) return false;
    if (versions_ != nullptr && (versions_[index] & kHiddenVersion) != 0) return false;
    // Not strcmp: a sanitizer that is still starting up may have intercepted it.
    const char* candidate = names_ + symbols_[index].st_name;
    for (; *name != 0 && *name == *candidate; ++name) ++candidate;
    return *name == *candidate;
  }

  const std::uint32_t* hash_ = nullptr;
  const Symbol* symbols_ = nullptr;
  const char* names_ = nullptr;
  const ElfW(Half) * versions_ = nullptr;
};

}  // namespace

void* find_next_symbol(const char* name) {
  // The walk needs no lock: it ends at libc, and nothing that was loaded before libc is ever unloaded.
  const link_map* object = _r_debug.r_map;
  while (object != nullptr && object->l_ld != _DYNAMIC) object = object->l_next;
  while (object != nullptr && (object = object->l_next) != nullptr) {
    const SymbolTable table(*object);
    if (!table.searchable()) break;
    const Symbol* symbol = table.find(name);
    if (symbol == nullptr) continue;
    if (ELF32_ST_TYPE(symbol->st_info) != STT_FUNC) break;
    return reinterpret_cast<void*>(object->l_addr + symbol->st_value);
  }
  // An object with only the old hash table, an indirect function, or a library that was loaded after libc.
  void* next = dlsym(RTLD_NEXT, name);
  return next != nullptr ? next : dlsym(RTLD_DEFAULT, name);
}

void* find_libc_symbol(const char* name) {
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    const SymbolTable table(*object);
    if (!table.searchable() || table.find("gnu_get_libc_version") == nullptr) continue;
    if (const Symbol* symbol = table.find(name)) return reinterpret_cast<void*>(object->l_addr + symbol->st_value);
  }
  return find_next_symbol(name);
}

}  // namespace nagle
