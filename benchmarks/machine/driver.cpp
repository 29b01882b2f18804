// Compile LLVM 14 bitcode with libigc.
// Arguments: the bitcode, the five numbers of a chip, options, and internal options.
#include <dlfcn.h>
#include <fstream>
#include <iostream>
#include <iterator>
#include "cif/common/cif_main.h"
#include "cif/builtins/memory/buffer/buffer.h"
#include "ocl_igc_interface/igc_ocl_device_ctx.h"

int main(int, char **arg) {
  auto number = [&](int i) { return std::stoul(arg[i]); };
  void *library = dlopen("libigc.so.1", RTLD_LAZY);
  if (!library) return std::cerr << dlerror(), 2;
  auto *igc = reinterpret_cast<CIF::CIFMain *(*)()>(dlsym(library, "CIFCreateMain"))();
  auto device = igc->CreateInterface<IGC::IgcOclDeviceCtxTagOCL>();
  auto chip = device->GetPlatformHandle();
  chip->SetProductFamily(number(2)), chip->SetRenderCoreFamily(number(3));
  chip->SetDeviceID(number(4)), chip->SetRevId(number(5)), chip->SetRenderBlockID(number(6));
  auto size = device->GetGTSystemInfoHandle();
  size->SetSliceCount(5), size->SetMaxSlicesSupported(5);
  size->SetSubSliceCount(20), size->SetMaxSubSlicesSupported(20);
  size->SetEUCount(160), size->SetMaxEuPerSubSlice(8), size->SetThreadCount(1280);
  auto buffer = [&](const std::string &bytes, int terminator) {
    auto made = igc->CreateBuiltin<CIF::Builtins::BufferSimple>();
    made->PushBackRawBytes(bytes.c_str(), bytes.size() + terminator);
    return made;
  };
  std::ifstream file(arg[1], std::ios::binary);
  auto code = buffer({std::istreambuf_iterator<char>(file), {}}, 0);
  auto options = buffer(arg[7], 1), internal = buffer(arg[8], 1);
  auto job = device->CreateTranslationCtx(IGC::CodeType::llvmBc, IGC::CodeType::oclGenBin);
  auto done = job->Translate(code.get(), options.get(), internal.get(), nullptr, 0);
  std::cerr.write(done->GetBuildLog()->GetMemory<char>(), done->GetBuildLog()->GetSizeRaw());
  return !done->Successful();
}
