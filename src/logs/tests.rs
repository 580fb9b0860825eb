use super::reader::Reader;
use super::writer::{MAX_FILE_BYTES, MAX_LOGS};
use super::*;
use crate::home::Home;

fn scratch() -> (tempfile::TempDir, Home, LogWriter) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    let writer = LogWriter::new(&home);
    (folder, home, writer)
}

/// The new lines, without their times.
fn news(reader: &mut Reader) -> Vec<String> {
    let mut out = Vec::new();
    reader.print_new(&mut out).unwrap();
    let out = String::from_utf8(out).unwrap();
    out.lines()
        .map(|line| line[TIME_WIDTH + 1..].into())
        .collect()
}

fn all(home: &Home, name: Option<&str>) -> Vec<String> {
    news(&mut Reader::new(home, name).unwrap())
}

#[test]
fn logs_are_merged_by_time_and_escaped() {
    let (_folder, home, mut writer) = scratch();
    writer.write(Some("b"), Some(0), "one\r\n\x1b[2J\n");
    writer.write(None, None, "two");
    writer.write(Some("a"), Some(3), "three");
    let expected = [
        "[b] #0 one",
        r"[b] #0 \u{1b}[2J",
        "[mcpool] two",
        "[a] #3 three",
    ];
    assert_eq!(all(&home, None), expected);
    assert_eq!(all(&home, Some("a")), expected[3..]);
    let error = Reader::new(&home, Some("c")).err().unwrap().to_string();
    assert!(error.ends_with("logs for a, b"), "{error}");
}

#[test]
fn any_name_gets_a_private_file_of_its_own() {
    let (_folder, home, mut writer) = scratch();
    let long = "é".repeat(500);
    let names = ["../x", "x", "X", "pool", "", "a/b::c", &long];
    for name in names {
        writer.write(Some(name), None, "hello");
    }
    for name in names {
        assert_eq!(all(&home, Some(name)), [format!("[{name}] hello")]);
    }
    let files = current_files(&home.logs_dir());
    assert_eq!(files.len(), names.len());
    assert!(
        files
            .iter()
            .all(|file| crate::platform::files::is_private(file).unwrap())
    );
}

#[test]
fn following_crosses_a_rotation_without_gap_or_repeat() {
    let (_folder, home, mut writer) = scratch();
    let mut reader = Reader::new(&home, None).unwrap();
    let line = |number: usize| format!("{number:0400}");
    let mut seen = Vec::new();
    for number in 0..6000 {
        writer.write(Some("s"), None, &line(number));
        if number % 1000 == 999 {
            seen.extend(news(&mut reader));
        }
    }
    assert!(older(&home.logs_dir().join(file_name(Some("s")))).exists());
    assert!(
        seen.into_iter()
            .eq((0..6000).map(|number| format!("[s] {}", line(number))))
    );
}

#[test]
fn a_flood_is_bounded_and_its_last_words_are_kept() {
    let (_folder, home, mut writer) = scratch();
    let chunk = "\n".repeat(64 * 1024);
    for _ in 0..100 {
        writer.write(Some("s"), Some(u32::MAX), &chunk);
    }
    writer.write(Some("s"), None, &(chunk + "out of memory"));
    let files = fs::read_dir(home.logs_dir()).unwrap();
    let bytes: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    assert!(bytes <= 2 * MAX_FILE_BYTES, "{bytes}");
    let lines = all(&home, Some("s"));
    assert_eq!(lines.last().unwrap(), "[s] out of memory");
    assert!(lines.iter().any(|line| line.contains("bytes left out")));
}

#[test]
fn the_number_of_logs_is_bounded() {
    let (_folder, home, mut writer) = scratch();
    for number in 0..MAX_LOGS + 5 {
        writer.write(Some(&number.to_string()), None, "hello");
    }
    assert_eq!(current_files(&home.logs_dir()).len(), MAX_LOGS);
}

#[test]
#[cfg_attr(
    windows,
    ignore = "the folder of an open file cannot always be deleted"
)]
fn logging_resumes_after_a_failure_or_a_deletion() {
    let (_folder, home, mut writer) = scratch();
    fs::write(home.logs_dir(), "in the way").unwrap();
    writer.write(None, None, "lost");
    fs::remove_file(home.logs_dir()).unwrap();
    writer.write(None, None, "deleted");
    fs::remove_dir_all(home.logs_dir()).unwrap();
    writer.write(None, None, "kept");
    assert_eq!(all(&home, None), ["[mcpool] kept"]);
}
