// Takes the place of Npz.cpp in a build of the runtime that has no zlib.

#include "Formats.h"

using namespace tenon;

Result<std::vector<HostTensor>> tensorio::readNpz(std::string_view bytes) {
  return Failure("this program was built without zlib, and cannot read .npz "
                 "files; give it .npy files");
}
