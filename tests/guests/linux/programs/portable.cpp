// Touches no device: exceptions, streams, containers and threads.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <iomanip>
#include <iostream>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

struct Noisy {
    const char *name;
    ~Noisy() { std::cout << "leaving " << name << '\n'; }
};
static Noisy global{"the program"};

static int descend(int depth)
{
    Noisy frame{"a frame"};
    return depth ? descend(depth - 1) : std::vector<int>(1).at(2);
}

int main()
{
    try {
        descend(2);
    } catch (const std::out_of_range &) {
        std::cout << "caught" << std::endl;
    }
    std::map<std::string, double> words;
    std::istringstream text("b 2.5 a 1e-3");
    for (std::string word; text >> word;)
        text >> words[word];
    for (auto &entry : words)
        std::cout << std::setw(4) << entry.first << std::fixed << entry.second << '\n';

    std::mutex mutex;
    std::condition_variable changed;
    long total = 0;
    std::vector<std::thread> workers;
    for (int id = 1; id <= 3; id++)
        workers.emplace_back([&, id] {
            for (int i = 0; i < 200; i++) {
                std::lock_guard<std::mutex> lock(mutex);
                total += id;
            }
            changed.notify_all();
        });
    {
        std::unique_lock<std::mutex> lock(mutex);
        changed.wait(lock, [&] { return total == 1200; });
        std::cout << changed.wait_for(lock, std::chrono::milliseconds(2), [] { return false; }) << '\n';
    }
    for (auto &worker : workers)
        worker.join();
    std::cout << std::async(std::launch::async, [&] { return total + 1; }).get() << '\n';
}
