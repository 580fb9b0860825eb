//! The calls that std does not offer.
//!
//! Every handle comes in borrowed, so it is open throughout the call, and goes out owned.

#![allow(unsafe_code)]

use std::ffi::{OsStr, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;
use windows_sys::Win32::System::IO::CancelSynchronousIo;
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Pipes::CreatePipe;
use windows_sys::Win32::System::ProcessStatus::*;
use windows_sys::Win32::System::Threading::*;
use windows_sys::core::BOOL;

/// The default of 4 KiB would wake a thread for each page of a large result.
const PIPE_SIZE: u32 = 64 << 10;
/// The exit code of a process that is killed with its job.
const KILLED: u32 = 1;

fn check(succeeded: BOOL) -> io::Result<()> {
    match succeeded {
        FALSE => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

fn is(error: &io::Error, code: WIN32_ERROR) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}

fn size<T: ?Sized>(value: &T) -> u32 {
    size_of_val(value) as u32
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// # Safety
///
/// `handle` is what the last call returned: a failure, or a handle that nothing else owns.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: The caller's promise.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The end to read, and the end to write. Neither is inheritable.
pub(crate) fn pipe() -> io::Result<(OwnedHandle, OwnedHandle)> {
    let (mut reader, mut writer) = (null_mut(), null_mut());
    // SAFETY: On success both are new handles.
    unsafe {
        check(CreatePipe(&mut reader, &mut writer, null(), PIPE_SIZE))?;
        Ok((own(reader)?, own(writer)?))
    }
}

/// Blocks until a process or thread ends, and says whether it did so within `limit`.
pub(super) fn wait(object: BorrowedHandle<'_>, limit: Option<Duration>) -> bool {
    let limit = limit.map_or(INFINITE, |it| it.as_millis().try_into().unwrap_or(INFINITE));
    // SAFETY: It takes no pointer.
    unsafe { WaitForSingleObject(object.as_raw_handle(), limit) == WAIT_OBJECT_0 }
}

/// Makes the read or write that `thread` is blocked in fail, if there is one.
pub(super) fn cancel_call(thread: BorrowedHandle<'_>) {
    // SAFETY: It takes no pointer. The thread's call returns only when it is done with its buffer.
    unsafe { CancelSynchronousIo(thread.as_raw_handle()) };
}

/// A job that kills its processes when it is closed, and shows no dialog when one crashes.
pub(super) fn create_job() -> io::Result<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    // SAFETY: The job is new, and the record is of the class and size given.
    unsafe {
        let job = own(CreateJobObjectW(null(), null()))?;
        let (class, record) = (
            JobObjectExtendedLimitInformation,
            (&raw const limits).cast(),
        );
        check(SetInformationJobObject(
            job.as_raw_handle(),
            class,
            record,
            size(&limits),
        ))?;
        Ok(job)
    }
}

pub(super) fn join_job(job: BorrowedHandle<'_>, process: BorrowedHandle<'_>) -> io::Result<()> {
    // SAFETY: It takes no pointer.
    check(unsafe { AssignProcessToJobObject(job.as_raw_handle(), process.as_raw_handle()) })
}

pub(super) fn kill_job(job: BorrowedHandle<'_>) -> io::Result<()> {
    // SAFETY: It takes no pointer.
    check(unsafe { TerminateJobObject(job.as_raw_handle(), KILLED) })
}

pub(super) fn job_members(job: BorrowedHandle<'_>) -> io::Result<Vec<u32>> {
    type List = JOBOBJECT_BASIC_PROCESS_ID_LIST;
    const HEADER: usize = std::mem::offset_of!(List, ProcessIdList) / size_of::<usize>();
    let mut words = vec![0_usize; 64];
    loop {
        let (bytes, list) = (size(&*words), words.as_mut_ptr().cast::<List>());
        // SAFETY: The words are aligned for the list and longer than it, and the size is theirs.
        let count = unsafe {
            let (job, class) = (job.as_raw_handle(), JobObjectBasicProcessIdList);
            check(QueryInformationJobObject(
                job,
                class,
                list.cast(),
                bytes,
                null_mut(),
            ))
            .map(|()| (*list).NumberOfProcessIdsInList as usize)
        };
        match count {
            Ok(count) => {
                return Ok(words[HEADER..][..count]
                    .iter()
                    .map(|id| *id as u32)
                    .collect());
            }
            Err(error) if is(&error, ERROR_MORE_DATA) => words.resize(4 * words.len(), 0),
            Err(error) => return Err(error),
        }
    }
}

/// Lets a child that was created suspended run. std keeps its thread's handle to itself.
pub(super) fn resume(pid: u32) -> io::Result<()> {
    let mut entry = THREADENTRY32::default();
    let mut outcome = Err(io::Error::other("it ended before it could run"));
    // SAFETY: The handles are new, and the entry says its own size before each call.
    unsafe {
        let threads = own(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        let mut step: unsafe extern "system" fn(_, _) -> _ = Thread32First;
        loop {
            entry.dwSize = size(&entry);
            if step(threads.as_raw_handle(), &raw mut entry) == FALSE {
                return outcome;
            }
            step = Thread32Next;
            // A virus scanner may have added a thread, which may already be gone.
            if entry.th32OwnerProcessID == pid {
                let resumed = own(OpenThread(THREAD_SUSPEND_RESUME, FALSE, entry.th32ThreadID))
                    .and_then(|it| check((ResumeThread(it.as_raw_handle()) != u32::MAX).into()));
                outcome = outcome.or(resumed);
            }
        }
    }
}

/// Starts `program` with no handle but `stdio`. In `variables`, each one ends with a NUL.
pub(super) fn create_process(
    program: &Path,
    command_line: &[u16],
    variables: Option<&[u16]>,
    cwd: Option<&Path>,
    stdio: [BorrowedHandle<'_>; 3],
    flags: PROCESS_CREATION_FLAGS,
) -> io::Result<OwnedHandle> {
    // Copies, because the list may hold only inheritable handles, and none twice.
    let [stdin, stdout, stderr] = stdio.map(|handle| handle.try_clone_to_owned());
    let copies = [stdin?, stdout?, stderr?];
    let handles = copies.each_ref().map(AsRawHandle::as_raw_handle);
    let (program, cwd) = (wide(program), cwd.map(wide));
    let mut command_line = [command_line, &[0]].concat();
    let variables = variables.map(|variables| [variables, &[0, 0]].concat());
    let pointer = |text: &Option<Vec<u16>>| text.as_ref().map_or(null(), Vec::as_ptr);
    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo = STARTUPINFOW {
        cb: size(&startup),
        dwFlags: STARTF_USESTDHANDLES,
        hStdInput: handles[0],
        hStdOutput: handles[1],
        hStdError: handles[2],
        ..STARTUPINFOW::default()
    };
    let mut created = PROCESS_INFORMATION::default();
    // SAFETY: Each string ends with a NUL. The list has the size that the first call asks for, and
    // is deleted before its memory and `handles` go. On success, both handles in `created` are new.
    unsafe {
        for handle in handles {
            check(SetHandleInformation(
                handle,
                HANDLE_FLAG_INHERIT,
                HANDLE_FLAG_INHERIT,
            ))?;
        }
        let mut bytes = 0;
        InitializeProcThreadAttributeList(null_mut(), 1, 0, &mut bytes);
        let mut memory = vec![0_u128; bytes.div_ceil(size_of::<u128>())];
        let list = memory.as_mut_ptr().cast();
        check(InitializeProcThreadAttributeList(list, 1, 0, &mut bytes))?;
        startup.lpAttributeList = list;
        let result = check(UpdateProcThreadAttribute(
            list,
            0,
            PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize,
            handles.as_ptr().cast(),
            size_of_val(&handles),
            null_mut(),
            null(),
        ))
        .and_then(|()| {
            check(CreateProcessW(
                program.as_ptr(),
                command_line.as_mut_ptr(),
                null(),
                null(),
                TRUE,
                flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
                pointer(&variables).cast(),
                pointer(&cwd),
                (&raw const startup).cast(),
                &mut created,
            ))
        });
        DeleteProcThreadAttributeList(list);
        result?;
        drop(own(created.hThread));
        own(created.hProcess)
    }
}

/// Blocks until the process ends.
pub(super) fn exit_code(process: BorrowedHandle<'_>) -> io::Result<u32> {
    let mut code = 0;
    check(wait(process, None).into())?;
    // SAFETY: The pointer comes from a reference.
    check(unsafe { GetExitCodeProcess(process.as_raw_handle(), &mut code) })?;
    Ok(code)
}

pub(crate) fn process_ids() -> io::Result<Vec<u32>> {
    let (mut ids, mut filled) = (vec![0_u32; 1024], 0);
    loop {
        let room = size(&*ids);
        // SAFETY: The size, in bytes, is the buffer's.
        check(unsafe { K32EnumProcesses(ids.as_mut_ptr(), room, &mut filled) })?;
        if filled < room {
            ids.truncate(filled as usize / size_of::<u32>());
            return Ok(ids);
        }
        ids.resize(2 * ids.len(), 0);
    }
}

/// A handle to look at a process and wait for it, or `None` if there is none that this user may see.
pub(super) fn open_process(pid: u32) -> io::Result<Option<OwnedHandle>> {
    let rights = PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE;
    // SAFETY: The handle is new.
    match unsafe { own(OpenProcess(rights, FALSE, pid)) } {
        Err(error) if is(&error, ERROR_INVALID_PARAMETER) || is(&error, ERROR_ACCESS_DENIED) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

pub(super) fn parent_of(process: BorrowedHandle<'_>) -> io::Result<u32> {
    let mut row = PROCESS_BASIC_INFORMATION::default();
    let (process, class, bytes) = (process.as_raw_handle(), ProcessBasicInformation, size(&row));
    // SAFETY: The record is of the class and size given.
    match unsafe {
        NtQueryInformationProcess(process, class, (&raw mut row).cast(), bytes, null_mut())
    } {
        0.. => Ok(row.InheritedFromUniqueProcessId as u32),
        status => Err(io::Error::other(format!(
            "cannot read a process (status {status:#x})"
        ))),
    }
}

pub(super) fn start_time(process: BorrowedHandle<'_>) -> io::Result<u64> {
    let [start, exit, kernel, user] = &mut [FILETIME::default(); 4];
    // SAFETY: The pointers come from references.
    check(unsafe { GetProcessTimes(process.as_raw_handle(), start, exit, kernel, user) })?;
    Ok(u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime))
}

/// The fields that this release of Windows lacks stay zero.
pub(super) fn memory_of(process: BorrowedHandle<'_>) -> io::Result<PROCESS_MEMORY_COUNTERS_EX2> {
    let mut counters = PROCESS_MEMORY_COUNTERS_EX2::default();
    let (whole, record) = (size(&counters), (&raw mut counters).cast());
    // SAFETY: The record begins as the older one does, and neither size is more than its own.
    let read =
        |bytes| check(unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), record, bytes) });
    read(whole).or_else(|_| read(size_of::<PROCESS_MEMORY_COUNTERS>() as u32))?;
    Ok(counters)
}

/// This user's security identifier, as text.
pub(super) fn current_user() -> io::Result<String> {
    let mut words = [0_usize;
        (size_of::<TOKEN_USER>() + SECURITY_MAX_SID_SIZE as usize).div_ceil(size_of::<usize>())];
    let (mut token, mut text, bytes) = (null_mut(), null_mut(), size(&words));
    // SAFETY: The token is new. The words are aligned for the record, and hold it and the longest
    // identifier, which it points to. The text ends with a NUL, and is ours to free.
    unsafe {
        check(OpenProcessToken(
            GetCurrentProcess(),
            TOKEN_QUERY,
            &mut token,
        ))?;
        let (token, user) = (own(token)?, words.as_mut_ptr().cast::<TOKEN_USER>());
        check(GetTokenInformation(
            token.as_raw_handle(),
            TokenUser,
            user.cast(),
            bytes,
            &mut 0,
        ))?;
        check(ConvertSidToStringSidW((*user).User.Sid, &mut text))?;
        let units: Vec<_> = (0..)
            .map(|at| *text.add(at))
            .take_while(|unit| *unit != 0)
            .collect();
        LocalFree(text.cast());
        Ok(String::from_utf16_lossy(&units))
    }
}

/// Creates a folder that has `access`, in the security descriptor language, from its first moment.
pub(super) fn create_folder(path: &Path, access: &str) -> io::Result<()> {
    let (path, access) = (wide(path), wide(access));
    let mut descriptor: *mut c_void = null_mut();
    // SAFETY: Both strings end with a NUL. The descriptor is ours to free, after its last use.
    unsafe {
        check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            access.as_ptr(),
            SDDL_REVISION_1,
            &mut descriptor,
            null_mut(),
        ))?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: FALSE,
        };
        let result = check(CreateDirectoryW(path.as_ptr(), &attributes));
        LocalFree(descriptor);
        result
    }
}
