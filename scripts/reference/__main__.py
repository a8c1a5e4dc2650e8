from scripts.reference import REPOSITORY, generated_files

for file, text in generated_files().items():
    if not file.exists() or file.read_text(encoding="utf-8") != text:
        file.write_text(text, encoding="utf-8")
        print(f"Wrote {file.relative_to(REPOSITORY)}")
