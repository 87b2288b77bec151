// Where namespaces are refused there is no /proc, so process.memoryUsage throws. Vitest would then hang.
"use strict";

try {
  process.memoryUsage.rss();
} catch {
  const rss = () => process.resourceUsage().maxRSS * 1024;
  const memoryUsage = () => {
    const heap = require("v8").getHeapStatistics();
    const { total_heap_size: heapTotal, used_heap_size: heapUsed, external_memory: external } = heap;
    return { rss: rss(), heapTotal, heapUsed, external, arrayBuffers: 0 };
  };
  process.memoryUsage = Object.assign(memoryUsage, { rss });
}
