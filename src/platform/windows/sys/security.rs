//! Access tokens and security descriptors. A SID leaves this module as its `S-1-…` text.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::ptr::{null, null_mut};

use tokio::net::windows::named_pipe::{NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::{GENERIC_WRITE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo,
    SDDL_REVISION_1, SE_FILE_OBJECT, SE_KERNEL_OBJECT, SetSecurityInfo,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, ACE_HEADER, ACL, DACL_SECURITY_INFORMATION, GetAce,
    GetSecurityDescriptorControl, GetTokenInformation, IsTokenRestricted,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSID, SE_DACL_PROTECTED,
    SECURITY_ATTRIBUTES, TOKEN_INFORMATION_CLASS, TOKEN_QUERY, TokenIntegrityLevel,
    TokenIsAppContainer, TokenSessionId, TokenUser, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_ATTRIBUTE_NORMAL, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, WRITE_DAC,
};
use windows_sys::Win32::System::Threading::{OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION};

use super::{check, own, process};

/// `ACCESS_ALLOWED_ACE_TYPE` and `ACCESS_ALLOWED_CALLBACK_ACE_TYPE`, which begin alike.
const ALLOWING: [u8; 2] = [0, 9];

/// What a process's access token says.
pub struct Token {
    /// Its user.
    pub user: String,
    /// Its integrity level.
    pub integrity: String,
    /// The desktop or remote login that it belongs to.
    pub session: u32,
    /// Whether it has restricting SIDs.
    pub is_restricted: bool,
    /// Whether it is an AppContainer's.
    pub is_app_container: bool,
}

impl Token {
    /// That of a process.
    pub fn of(pid: u32) -> io::Result<Self> {
        let process = process::open(pid, PROCESS_QUERY_LIMITED_INFORMATION)?;
        let mut token = null_mut();
        // SAFETY: the handle is open, and on success `token` is a new one.
        let token = unsafe {
            check(OpenProcessToken(
                process.as_raw_handle(),
                TOKEN_QUERY,
                &mut token,
            ))?;
            own(token)
        }?;
        let number = |class| {
            query(&token, class, size_of::<u32>(), |word| {
                Ok(word as usize as u32)
            })
        };
        // SAFETY: both classes begin with a pointer to a SID, which is in the same buffer.
        let sid = |class| query(&token, class, QUERY_BYTES, |sid| unsafe { sid_text(sid) });
        Ok(Self {
            user: sid(TokenUser)?,
            integrity: sid(TokenIntegrityLevel)?,
            session: number(TokenSessionId)?,
            // SAFETY: the handle is open.
            is_restricted: unsafe { IsTokenRestricted(token.as_raw_handle()) } != 0,
            is_app_container: number(TokenIsAppContainer)? != 0,
        })
    }
}

/// Room for a pointer, its attributes and the longest SID, which has 68 bytes.
const QUERY_BYTES: usize = 128;

/// Calls `read` with the first word of the answer, which has at most `size` bytes.
fn query<T>(
    token: &OwnedHandle,
    class: TOKEN_INFORMATION_CLASS,
    size: usize,
    read: impl FnOnce(*mut c_void) -> io::Result<T>,
) -> io::Result<T> {
    let mut answer = [null_mut::<c_void>(); QUERY_BYTES / size_of::<usize>()];
    let (start, size) = (answer.as_mut_ptr(), size.min(QUERY_BYTES) as u32);
    // SAFETY: the handle is open, and `answer` has `size` bytes, aligned for pointers.
    check(unsafe {
        GetTokenInformation(token.as_raw_handle(), class, start.cast(), size, &mut 0)
    })?;
    read(answer[0])
}

/// Memory that a call has allocated for its caller.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is from `LocalAlloc`, and this is its only owner.
        unsafe { LocalFree(self.0) };
    }
}

/// # Safety
///
/// `sid` must point to a SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: on success `text` is a new string, which is read up to the zero that ends it.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut text))?;
        let _owner = Local(text.cast());
        let length = (0..).take_while(|&at| *text.add(at) != 0).count();
        Ok(String::from_utf16_lossy(std::slice::from_raw_parts(
            text, length,
        )))
    }
}

fn wide(text: &OsStr) -> io::Result<Vec<u16>> {
    if text.as_encoded_bytes().contains(&0) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    Ok(text.encode_wide().chain([0]).collect())
}

/// `path` in the form that is free of the limit of 260 characters, if its drive can give that: some
/// RAM disks and virtual drives cannot.
fn wide_path(path: &Path) -> io::Result<Vec<u16>> {
    let path = std::path::absolute(path)?;
    match (path.parent().map(Path::canonicalize), path.file_name()) {
        (Some(Ok(parent)), Some(name)) => wide(parent.join(name).as_os_str()),
        _ => wide(path.as_os_str()),
    }
}

/// The access to give to a new object from its first moment.
pub struct Descriptor(Local);

impl Descriptor {
    /// Reads the Security Descriptor Definition Language.
    pub fn parse(sddl: &str) -> io::Result<Self> {
        let (sddl, mut parsed) = (wide(sddl.as_ref())?, null_mut());
        // SAFETY: `sddl` ends with a zero, and the size may be left out.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                sddl.as_ptr(),
                SDDL_REVISION_1,
                &mut parsed,
                null_mut(),
            )
        })?;
        Ok(Self(Local(parsed)))
    }

    fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0.0,
            bInheritHandle: 0,
        }
    }

    /// Makes a file that must not exist yet, open for writing and for [`Access::give_to`].
    pub fn create_file(&self, path: &Path) -> io::Result<File> {
        let (path, attributes) = (wide_path(path)?, self.attributes());
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        // SAFETY: `path` ends with a zero, the attributes are valid while `self` is, and the call
        // gives a new handle.
        let handle = unsafe {
            own(CreateFileW(
                path.as_ptr(),
                GENERIC_WRITE | WRITE_DAC,
                sharing,
                &attributes,
                CREATE_NEW,
                FILE_ATTRIBUTE_NORMAL,
                null_mut(),
            ))
        };
        handle.map(File::from)
    }

    /// Makes an instance of a named pipe.
    pub fn create_pipe(&self, options: &ServerOptions, name: &str) -> io::Result<NamedPipeServer> {
        let mut attributes = self.attributes();
        // SAFETY: the attributes are valid while `self` is.
        unsafe { options.create_with_security_attributes_raw(name, (&raw mut attributes).cast()) }
    }
}

/// The access that an existing object gives.
pub struct Access {
    descriptor: Local,
    /// These two point into the descriptor, or are null.
    owner: PSID,
    list: *mut ACL,
}

impl Access {
    /// That of a file, a folder or a pipe.
    pub fn of(object: BorrowedHandle<'_>) -> io::Result<Self> {
        let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
        let wanted = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
        // SAFETY: the handle is open, and each result that is asked for may be written.
        status(unsafe {
            GetSecurityInfo(
                object.as_raw_handle(),
                SE_KERNEL_OBJECT,
                wanted,
                &mut owner,
                null_mut(),
                &mut list,
                null_mut(),
                &mut descriptor,
            )
        })?;
        Ok(Self {
            descriptor: Local(descriptor),
            owner,
            list,
        })
    }

    /// `None` on a file system with no owners.
    pub fn owner(&self) -> io::Result<Option<String>> {
        // SAFETY: it is in the descriptor.
        (!self.owner.is_null())
            .then(|| unsafe { sid_text(self.owner) })
            .transpose()
    }

    /// Each SID that is allowed something, with its mask. `None` means that all is allowed to all.
    pub fn grants(&self) -> io::Result<Option<Vec<(String, u32)>>> {
        if self.list.is_null() {
            return Ok(None);
        }
        let mut grants = Vec::new();
        // SAFETY: the list is in the descriptor. `GetAce` gives a pointer into it, whose header
        // says what follows, and an allowing entry's SID begins at its `SidStart`.
        unsafe {
            for index in 0..(*self.list).AceCount {
                let mut entry = null_mut();
                check(GetAce(self.list, index.into(), &mut entry))?;
                if ALLOWING.contains(&(*entry.cast::<ACE_HEADER>()).AceType) {
                    let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
                    grants.push((
                        sid_text((&raw mut (*entry).SidStart).cast())?,
                        (*entry).Mask,
                    ));
                }
            }
        }
        Ok(Some(grants))
    }

    /// Gives `file` the same list, which inherits from its folder only if this one does.
    pub fn give_to(&self, file: &File) -> io::Result<()> {
        let mut control = 0;
        // SAFETY: the descriptor is valid, and both results may be written.
        check(unsafe { GetSecurityDescriptorControl(self.descriptor.0, &mut control, &mut 0) })?;
        let parts = DACL_SECURITY_INFORMATION
            | match control & SE_DACL_PROTECTED {
                0 => UNPROTECTED_DACL_SECURITY_INFORMATION,
                _ => PROTECTED_DACL_SECURITY_INFORMATION,
            };
        // SAFETY: the handle is open, and the list is in the descriptor.
        status(unsafe {
            SetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                parts,
                null_mut(),
                null_mut(),
                self.list,
                null(),
            )
        })
    }
}

fn status(code: u32) -> io::Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(code.cast_signed())),
    }
}
