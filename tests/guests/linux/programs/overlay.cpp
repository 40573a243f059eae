// Struct overlays, RAII, chrono and exceptions; read() fills a DMA buffer.
// An argument names a mistake to make.
#include <chrono>
#include <cstring>
#include <fcntl.h>
#include <iostream>
#include <stdexcept>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <vector>
#include "vpu.h"

using namespace std::chrono_literals;

struct Core { volatile uint32_t control, reset, clock, gap[5], task, start; };
struct Dma { volatile uint32_t gap[4], source, model, output; };
struct Interrupt { volatile uint32_t status; };

template <class T> struct Mapping {
    T *pointer;
    size_t size;
    Mapping(int fd, uint32_t address, size_t size = 4096) : size(size)
    {
        void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, address);
        if (mapped == MAP_FAILED)
            throw std::runtime_error("mmap");
        pointer = static_cast<T *>(mapped);
    }
    ~Mapping() { munmap(pointer, size); }
    T *operator->() { return pointer; }
};

static void sync(Mapping<char> &buffer) { __builtin___clear_cache(buffer.pointer, buffer.pointer + buffer.size); }

int main(int argc, char **argv)
try {
    std::string mistake = argc > 1 ? argv[1] : "";
    int fd = open("/dev/mem", O_RDWR);
    Mapping<Core> core(fd, VPU_CORE_BASE);
    Mapping<Dma> dma(fd, VPU_DMA_BASE);
    Mapping<Interrupt> interrupt(fd, VPU_INT_BASE);
    Mapping<char> input(fd, IN_PHYS), output(fd, OUT_PHYS, OUT_SIZE);
    if (Mapping<uint32_t>(fd, MODEL_PHYS).pointer[0] != 0xCAFEBABE)
        throw std::runtime_error("no model");
    core->reset = 1;
    core->clock = 1;
    std::this_thread::sleep_for(1ms);
    if (read(open("/dev/urandom", O_RDONLY), input.pointer, input.size) < 0)
        throw std::runtime_error("no frame");
    if (mistake != "dirty")
        sync(input);
    dma->source = IN_PHYS;
    dma->model = MODEL_PHYS;
    dma->output = OUT_PHYS;
    core->task = TASK_CNN;
    core->start = START_FLUSH; /* go */
    auto deadline = std::chrono::steady_clock::now() + 2s;
    while (!(interrupt->status & ST_DONE)) {
        if (std::chrono::steady_clock::now() > deadline)
            throw std::runtime_error("timeout");
        std::this_thread::yield();
    }
    if (mistake != "stale")
        sync(output);
    std::vector<char> copy(output.pointer, output.pointer + output.size); /* copy */
    std::cout << reinterpret_cast<result *>(copy.data())->count << " boxes" << std::endl;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
