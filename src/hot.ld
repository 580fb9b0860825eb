/* Puts the code that every call runs side by side. Linux maps code 64 KiB or more at a time, so
   scattered it keeps megabytes resident. A pattern that no longer matches costs only memory. */
SECTIONS {
  .text.hot : {
    *(.text.*mcpool*shim*relay* .text.*mcpool*Stdio*wait* .text.*mcpool*event_loop* .text.*mcpool*daemon*session*)
    *(.text.*mcpool*Service*answer* .text.*release_memory_after*)
    *(.text.*mcpool_driver*2io* .text.*mcpool_driver*engine*state* .text.*StdioConnector*serve* .text.*StdioConnector*start*)
    *(.text.*mcpool_driver*Runtime*now* .text.*release_unused_memory*)
    *(.text.*mcpool_core*message* .text.*mcpool_core*shim* .text.*mcpool_core*Deadlines*)
    *(.text.*3Hub4step* .text.*3Hub5route* .text.*3Hub6settle* .text.*3hub6intake* .text.*3hub8delivery* .text.*3hub7seating*)
    *(.text.*mcpool_core*handshake*Stage*)
    *(.text.*6Router4step* .text.*6router5calls* .text.*6router7inbound* .text.*6router5queue* .text.*6router9admission*)
    *(.text.*check_task* .text.*listed_by*)
    *(.text.*async_task* .text.*async_executor* .text.*async_channel* .text.*concurrent_queue* .text.*event_listener*)
    *(.text.*5bytes* .text.*bytestring* .text.*smol_str* .text.*memchr*)
    *(.text.*serde_json*ignore_* .text.*serde_json*skip_to_escape*)
    *(.text.*raw_waker* .text.*RawVecInner* .text.*Timespec* .text.*from_fn* .text.*4core3str*)
    *(.text.*BTreeMap*insert* .text.*BTreeMap*remove* .text.*BTreeMap*extract_if* .text.*btree*6remove*)
  }
}
INSERT BEFORE .text;
