; Shares the units of a launch among threads. The driver's _pool.py mirrors these structures.
;
; It is linked into every kernel's library, and the driver uses the first copy that it needs. It
; imports nothing: threads sleep on locks whose functions the driver passes in. The backend adds
; @relax, which is a pause in a spinning loop, and @ticks, the clock's rough rate per microsecond.

;            entry shape arguments units chunk step stop  padding    next
%Job    = type { ptr, ptr, ptr,      i64,  i64,  i64, i64, [9 x i64], i64, [7 x i64] }
;            scratch next end  units run
%Cursor = type { ptr, i64, i64, i64 }
;            job  generation count acquire release workers closing alive inside
%Pool   = type { ptr, i64,   i64,  ptr,    ptr,    ptr,    i64,    i64,  i64 }
;            pool index lock asleep cursor
%Worker = type { ptr, i64, ptr, i64, %Cursor }

declare i64 @llvm.readcyclecounter()
declare i64 @llvm.smin.i64(i64, i64)

; Whether some microseconds have passed. A clock that jumps back makes it true.
define internal i1 @passed(i64 %start, i64 %microseconds) nounwind {
  %rate = load i64, ptr @ticks
  %limit = mul i64 %microseconds, %rate
  %now = call i64 @llvm.readcyclecounter()
  %elapsed = sub i64 %now, %start
  %over = icmp ugt i64 %elapsed, %limit
  ret i1 %over
}

; Run units until none is left (1), or until the microseconds, if not 0, have passed (0).
define i32 @gpubuild_work(ptr %job, ptr %cursor, i64 %microseconds) nounwind noinline {
start:
  %fixed = load { ptr, ptr, ptr, i64, i64, i64 }, ptr %job
  %entry = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 0
  %shape = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 1
  %arguments = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 2
  %units = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 3
  %chunk = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 4
  %step = extractvalue { ptr, ptr, ptr, i64, i64, i64 } %fixed, 5
  %job.stop = getelementptr %Job, ptr %job, i32 0, i32 6
  %job.next = getelementptr %Job, ptr %job, i32 0, i32 8
  %cursor.next = getelementptr %Cursor, ptr %cursor, i32 0, i32 1
  %cursor.end = getelementptr %Cursor, ptr %cursor, i32 0, i32 2
  %cursor.run = getelementptr %Cursor, ptr %cursor, i32 0, i32 3
  %scratch = load ptr, ptr %cursor
  %began = call i64 @llvm.readcyclecounter()
  br label %loop
loop:
  %next = load i64, ptr %cursor.next
  %end = load i64, ptr %cursor.end
  %has = icmp slt i64 %next, %end
  br i1 %has, label %run, label %claim
claim:
  ; Units go out in order, so a block that waits for an earlier one never waits in vain.
  %first = atomicrmw add ptr %job.next, i64 %chunk monotonic
  %past = add i64 %first, %chunk
  %last = call i64 @llvm.smin.i64(i64 %past, i64 %units)
  store i64 %first, ptr %cursor.next
  store i64 %last, ptr %cursor.end
  %none = icmp sge i64 %first, %units
  br i1 %none, label %done, label %loop
run:
  %left = sub i64 %end, %next
  %count = call i64 @llvm.smin.i64(i64 %left, i64 %step)
  call void %entry(ptr %shape, ptr %arguments, ptr %scratch, i64 %next, i64 %count)
  %following = add i64 %next, %count
  store i64 %following, ptr %cursor.next
  %before = load i64, ptr %cursor.run
  %after = add i64 %before, %count
  store i64 %after, ptr %cursor.run
  %stop = load atomic i64, ptr %job.stop monotonic, align 8
  %stopped = icmp ne i64 %stop, 0
  br i1 %stopped, label %done, label %go.on
go.on:
  %untimed = icmp eq i64 %microseconds, 0
  br i1 %untimed, label %loop, label %clock
clock:
  %over = call i1 @passed(i64 %began, i64 %microseconds)
  br i1 %over, label %pause, label %loop
pause:
  ret i32 0
done:
  ret i32 1
}

; Wake one worker, if there is such a one and it sleeps.
define internal void @wake(ptr %pool, i64 %index) nounwind noinline {
start:
  %pool.count = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %count = load i64, ptr %pool.count
  %exists = icmp slt i64 %index, %count
  br i1 %exists, label %look, label %done
look:
  %pool.workers = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %workers = load ptr, ptr %pool.workers
  %worker.asleep = getelementptr %Worker, ptr %workers, i64 %index, i32 3
  %asleep = atomicrmw xchg ptr %worker.asleep, i64 0 seq_cst
  %sleeps = icmp ne i64 %asleep, 0
  br i1 %sleeps, label %rouse, label %done
rouse:
  %worker.lock = getelementptr %Worker, ptr %workers, i64 %index, i32 2
  %lock = load ptr, ptr %worker.lock
  %pool.release = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %release = load ptr, ptr %pool.release
  call void %release(ptr %lock)
  br label %done
done:
  ret void
}

; Workers wake each other as a binary tree, whose root, -1, is the launching thread.
define internal void @wake_children(ptr %pool, i64 %index) nounwind {
  %twice = shl i64 %index, 1
  %left = add i64 %twice, 2
  %right = add i64 %twice, 3
  call void @wake(ptr %pool, i64 %left)
  call void @wake(ptr %pool, i64 %right)
  ret void
}

; Start as many of `wanted` workers as the system allows. Here no interrupt can spoil the count.
define void @gpubuild_hire(ptr %pool, ptr %start.thread, i64 %wanted) nounwind {
start:
  %pool.count = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %pool.workers = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %pool.alive = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %workers = load ptr, ptr %pool.workers
  br label %hire
hire:
  %index = phi i64 [ 0, %start ], [ %count, %hired ]
  %worker = getelementptr %Worker, ptr %workers, i64 %index
  ; The result is a C long, whose low half is all ones on failure, and else is a thread's handle.
  %thread = call i32 %start.thread(ptr @serve, ptr %worker)
  %failed = icmp eq i32 %thread, -1
  br i1 %failed, label %done, label %hired
hired:
  %count = add i64 %index, 1
  store i64 %count, ptr %pool.count
  store i64 %count, ptr %pool.alive
  %more = icmp slt i64 %count, %wanted
  br i1 %more, label %hire, label %done
done:
  ret void
}

; Offer a job to the workers.
define void @gpubuild_offer(ptr %pool, ptr %job) nounwind {
  store atomic ptr %job, ptr %pool seq_cst, align 8
  %pool.generation = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %old = atomicrmw add ptr %pool.generation, i64 1 seq_cst
  call void @wake_children(ptr %pool, i64 -1)
  ret void
}

; Withdraw the job, and wait some microseconds for the workers to leave it. Gives 1 if they have.
define i32 @gpubuild_withdraw(ptr %pool, i64 %microseconds) nounwind {
start:
  store atomic ptr null, ptr %pool seq_cst, align 8
  %pool.inside = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %began = call i64 @llvm.readcyclecounter()
  br label %look
look:
  %inside = load atomic i64, ptr %pool.inside seq_cst, align 8
  %empty = icmp eq i64 %inside, 0
  br i1 %empty, label %done, label %spin
spin:
  call void @relax()
  %over = call i1 @passed(i64 %began, i64 %microseconds)
  br i1 %over, label %busy, label %look
busy:
  ret i32 0
done:
  ret i32 1
}

; The life of a worker thread, which ends in the generation that the pool's `closing` names.
define internal void @serve(ptr %worker) nounwind {
start:
  %fixed = load { ptr, i64, ptr }, ptr %worker
  %pool = extractvalue { ptr, i64, ptr } %fixed, 0
  %index = extractvalue { ptr, i64, ptr } %fixed, 1
  %lock = extractvalue { ptr, i64, ptr } %fixed, 2
  %worker.asleep = getelementptr %Worker, ptr %worker, i32 0, i32 3
  %cursor = getelementptr %Worker, ptr %worker, i32 0, i32 4
  %cursor.end = getelementptr %Cursor, ptr %cursor, i32 0, i32 2
  %pool.generation = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %pool.acquire = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %pool.closing = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %pool.alive = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %pool.inside = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %acquire = load ptr, ptr %pool.acquire
  br label %idle
idle:
  %seen = phi i64 [ 0, %start ], [ %generation, %leave ], [ %seen, %sleep ], [ %seen, %cancel ]
  %began = call i64 @llvm.readcyclecounter()
  br label %look
look:
  %generation = load atomic i64, ptr %pool.generation seq_cst, align 8
  %same = icmp eq i64 %generation, %seen
  br i1 %same, label %spin, label %called
spin:
  ; Launches tend to come in runs, and a sleeping thread takes tens of microseconds to wake.
  call void @relax()
  %tired = call i1 @passed(i64 %began, i64 100)
  br i1 %tired, label %doze, label %look
doze:
  store atomic i64 1, ptr %worker.asleep seq_cst, align 8
  %latest = load atomic i64, ptr %pool.generation seq_cst, align 8
  %still = icmp eq i64 %latest, %seen
  br i1 %still, label %sleep, label %cancel
cancel:
  ; Whoever clears the flag first decides: if it was a waker, the lock is about to be released.
  %asleep = atomicrmw xchg ptr %worker.asleep, i64 0 seq_cst
  %woken = icmp eq i64 %asleep, 0
  br i1 %woken, label %sleep, label %idle
sleep:
  %acquired = call i32 %acquire(ptr %lock, i32 1)
  br label %idle
called:
  call void @wake_children(ptr %pool, i64 %index)
  %closing = load atomic i64, ptr %pool.closing seq_cst, align 8
  %closes = icmp eq i64 %closing, %generation
  br i1 %closes, label %close, label %enter
enter:
  %entered = atomicrmw add ptr %pool.inside, i64 1 seq_cst
  %job = load atomic ptr, ptr %pool seq_cst, align 8
  %gone = icmp eq ptr %job, null
  br i1 %gone, label %leave, label %work
work:
  store i64 0, ptr %cursor.end
  %finished = call i32 @gpubuild_work(ptr %job, ptr %cursor, i64 0)
  br label %leave
leave:
  %left = atomicrmw sub ptr %pool.inside, i64 1 seq_cst
  br label %idle
close:
  %alive = atomicrmw sub ptr %pool.alive, i64 1 seq_cst
  ret void
}
