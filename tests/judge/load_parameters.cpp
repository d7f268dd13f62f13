// Loads mobile parameters of either kind, and saves them in the kind that Python can read.
#include <torch/csrc/jit/mobile/import_data.h>
#include <torch/csrc/jit/mobile/train/export_data.h>

int main(int, char **argv)
{
    torch::jit::_save_parameters(torch::jit::_load_parameters(argv[1]), argv[2], false);
}
