"""Steps that each run on a thread of their own, joined by bounded queues."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Stage(NamedTuple):
    work: Callable[[Any], Any]
    depth: int  # of the queue before it
    drops: bool  # when that is full: the oldest item goes, or else the sender waits


class Stages:
    """The first exception in a stage stops them all, and is kept in `error`."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.dropped = 0
        self.error: BaseException | None = None
        self.stopped = False
        self._stages, self._changed = stages, threading.Condition()
        self._queues: list[deque[Any]] = [deque() for _ in stages]
        self._finished = 0  # the stages before this one will send nothing more; the sender counts as the first
        for index in range(len(stages)):
            threading.Thread(target=self._serve, args=(index,), name=f"lfrt-stage-{index}", daemon=True).start()

    def put(self, item: Any, index: int = 0) -> None:
        stage, queue = self._stages[index], self._queues[index]
        with self._changed:
            self._changed.wait_for(lambda: self.stopped or stage.drops or len(queue) < stage.depth)
            if self.stopped:
                return
            if len(queue) == stage.depth:
                queue.popleft()
                self.dropped += 1
            queue.append(item)
            self._changed.notify_all()

    def stop(self, error: BaseException | None = None) -> None:
        """Abandons what is queued."""
        with self._changed:
            self.error, self.stopped = self.error or error, True
            self._changed.notify_all()

    def finish(self) -> None:
        """Waits until what is queued has gone through, or has been abandoned."""
        with self._changed:
            self._finished = max(self._finished, 1)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._finished > len(self._stages))

    def _serve(self, index: int) -> None:
        queue = self._queues[index]
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: queue or self.stopped or self._finished > index)
                    if self.stopped or not queue:
                        break
                    item = queue.popleft()
                    self._changed.notify_all()
                item = self._stages[index].work(item)
                if index + 1 < len(self._stages):
                    self.put(item, index + 1)
        except BaseException as error:
            self.stop(error)
        with self._changed:
            self._changed.wait_for(lambda: self._finished > index)
            self._finished += 1
            self._changed.notify_all()
